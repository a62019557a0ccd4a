# scripts/install-dependencies provides all of these on Debian 12.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)
find_package(utf8cpp REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Boost REQUIRED)
find_package(cpprestsdk REQUIRED)
pkg_check_modules(acl REQUIRED IMPORTED_TARGET libacl)
pkg_check_modules(dw REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(vectorscan REQUIRED IMPORTED_TARGET libhs)
pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

# The shared libarchive loads libxml2 and ICU, which would double the image. From the static one a program takes only
# the formats that it names, and loads only their libraries. So never call archive_read_support_*_all().
find_library(WHICHRANK_LIBARCHIVE libarchive.a REQUIRED)
find_package(BZip2 REQUIRED)
pkg_check_modules(archive_codecs REQUIRED IMPORTED_TARGET libzstd liblzma nettle) # nettle: zip's encryption
add_library(LibArchive::Static STATIC IMPORTED)
set_target_properties(LibArchive::Static PROPERTIES IMPORTED_LOCATION ${WHICHRANK_LIBARCHIVE})
target_link_libraries(LibArchive::Static INTERFACE ZLIB::ZLIB BZip2::BZip2 PkgConfig::archive_codecs)

# Where scripts/install-dependencies puts what Debian lacks.
if(DEFINED ENV{WHICHRANK_TOOLS})
  set(tools $ENV{WHICHRANK_TOOLS})
elseif(DEFINED ENV{XDG_CACHE_HOME})
  set(tools $ENV{XDG_CACHE_HOME}/whichrank)
else()
  set(tools $ENV{HOME}/.cache/whichrank)
endif()
