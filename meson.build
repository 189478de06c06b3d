# As a subproject, this gives dependency('ulpgate'), which is the header ulpgate.h.
project('ulpgate', meson_version: '>=0.54')
meson.override_dependency('ulpgate', declare_dependency(include_directories: 'include'))
