"""Usage, savings and limits on spending."""
