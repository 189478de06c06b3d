//! Inspects the machine.
