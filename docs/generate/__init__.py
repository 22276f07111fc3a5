"""The reference pages that repeat what the code and the manifests say. Each module renders the page of its name."""
