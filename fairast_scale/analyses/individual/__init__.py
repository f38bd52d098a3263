"""Whether similar people get the same outcome."""
