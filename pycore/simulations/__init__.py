"""The user's own simulations as the null skies: listed, read, made like the map and checked."""
