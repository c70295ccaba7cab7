"""The web page. The daemon serves its views one request at a time; a report carries them all in one file."""
