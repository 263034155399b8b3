//! Checking a device's answers against another's.
