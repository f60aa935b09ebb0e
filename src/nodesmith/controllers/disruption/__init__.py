"""The one gate through which every controller deletes a Machine."""
