"""One folder for each agent, which turns the files and hook payloads of that agent into events."""
