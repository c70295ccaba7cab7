"""`streameval run`: two processes that share a state folder.

The receiver appends each MQTT message to the journal before it is acknowledged. Its parent reads the journal
into the engine on one thread, and serves the last finished results over HTTP on another. They are processes
because a saturated MQTT loop and the engine would otherwise wait on each other for the interpreter's lock.
"""
