"""Learners: each fits a function of the features in a moment equation."""
