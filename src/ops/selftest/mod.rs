//! Holds a back end against `burn`.
