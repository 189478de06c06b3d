# With ulpgate in subprojects/: CXX=icpx meson setup build && ninja -C build && ulpgate test build
project('softmax', 'cpp', default_options: ['cpp_std=c++17'])
ulpgate = dependency('ulpgate', fallback: 'ulpgate')

program = executable('softmax_test', 'softmax_test.cpp',
  cpp_args: '-fsycl', link_args: '-fsycl', dependencies: ulpgate)
test('kernels', program)
