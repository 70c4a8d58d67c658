//! Chooses the back end.
