//! Runs CTest and Meson suites.
