"""SavedModel export, the REST client and the embedded server."""
