cmake_minimum_required(VERSION 3.24)
project(app LANGUAGES CXX CUDA)

add_executable(app main.cu library.cu)
set_target_properties(app PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
