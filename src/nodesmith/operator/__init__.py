"""Runs `nodesmith run`: start-up checks, leadership, takeover, the webhook host and the metrics server."""
