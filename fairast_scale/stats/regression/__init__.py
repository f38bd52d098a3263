"""Least squares and logistic regression with fixed effects, fitted from sums that add up over parts."""
