//! Nothing escapes its budget.
