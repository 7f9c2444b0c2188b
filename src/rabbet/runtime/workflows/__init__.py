"""Running an async function as a walk, so that ordinary Python can be a durable program."""
