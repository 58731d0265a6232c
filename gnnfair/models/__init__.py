"""One plug-in per model. Models know nothing of files, flags or trackers."""
