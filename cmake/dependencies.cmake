# Gathers the libraries that Weft's sources use in `weft_dependencies`. None of them shows in a public header.

find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(definitions REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(highway REQUIRED libhwy>=1.0.3) # Its headers alone.
pkg_check_modules(text REQUIRED IMPORTED_TARGET libpcre2-8>=10.40 libutf8proc sentencepiece)
pkg_check_modules(files REQUIRED IMPORTED_TARGET libcurl libcrypto libjpeg libpng zlib)

add_library(weft_dependencies INTERFACE)
target_link_libraries(weft_dependencies INTERFACE Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                                  PkgConfig::definitions PkgConfig::text PkgConfig::files)
