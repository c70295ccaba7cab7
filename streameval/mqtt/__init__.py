"""The connection to a broker, and the session that stays subscribed."""
