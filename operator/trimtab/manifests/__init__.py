"""Reading resources from files, the way kubectl and the API server would."""
