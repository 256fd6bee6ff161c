APPS += premises/round_trip
