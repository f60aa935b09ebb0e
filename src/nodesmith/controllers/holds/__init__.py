"""Shows on each Machine the holds that it or its Node bears."""
