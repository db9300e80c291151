"""Finding plugins, and building the components that configs name."""
