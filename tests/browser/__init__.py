"""This file makes the folder a package, so that its tests can share one browser."""
