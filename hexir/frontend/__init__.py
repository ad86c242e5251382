"""Ways into the hexir dialect."""
