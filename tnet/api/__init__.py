"""The calls that `import tnet` offers. Each file imports only what its own calls need."""
