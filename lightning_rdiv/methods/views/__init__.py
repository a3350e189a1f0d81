"""The statistics that the fused test combines. All of them share one set of deals."""
