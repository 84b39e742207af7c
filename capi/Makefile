# make -C capi install PREFIX=DIR builds the C library with cargo, and installs it.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CARGO ?= cargo
CARGO_TARGET_DIR ?= ../target
# For a cross build: a Rust target such as aarch64-unknown-linux-gnu, and the prefix of its binutils.
TARGET =
CROSS_COMPILE ?=

version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
soname := $(shell grep -o 'libpmcprof\.so\.[0-9]*' build.rs)
built := $(CARGO_TARGET_DIR)/$(TARGET)/release
libdir := $(shell realpath -ms -- "$(LIBDIR)")
includedir := $(shell realpath -ms -- "$(INCLUDEDIR)")
lib := $(DESTDIR)$(libdir)
# Outside /usr, programs are told where the library is, so that they start without ldconfig or LD_LIBRARY_PATH.
rpath := $(if $(filter /usr/lib%,$(libdir)),, "-Wl,-rpath,$${libdir}")
fill := sed -e 's|@version@|$(version)|; s|@soname@|$(soname)|; s|@rpath@|$(rpath)|' \
	-e 's|@libdir@|$(libdir)|; s|@includedir@|$(includedir)|'

.PHONY: all install header
all: $(built)/libpmcprof.a

# Only the library's own names stay global, so that it links beside other libraries that are written in Rust.
$(built)/libpmcprof.a: $(shell find src ../src -name '*.rs') build.rs Cargo.toml ../Cargo.toml ../Cargo.lock
	$(CARGO) build --locked --release --target-dir "$(CARGO_TARGET_DIR)" $(if $(TARGET),--target $(TARGET))
	$(CROSS_COMPILE)ld -r --gc-sections --force-group-allocation $$(grep -o 'pmcprof_[a-z_]*(' include/pmcprof.h | sed 's/^/-u /; s/($$//') \
		$(built)/libpmcprof_capi.a -o $(built)/pmcprof.o
	$(CROSS_COMPILE)objcopy --strip-debug -R .llvmbc -R .llvmcmd --wildcard -G 'pmcprof_*' $(built)/pmcprof.o
	rm -f $@
	$(CROSS_COMPILE)ar rcs $@ $(built)/pmcprof.o

install: all
	install -d "$(lib)/pkgconfig" "$(lib)/cmake/pmcprof" "$(DESTDIR)$(includedir)/pmcprof"
	install -m 644 include/pmcprof.h "$(DESTDIR)$(includedir)"
	install -m 644 include/pmcprof/region.h "$(DESTDIR)$(includedir)/pmcprof"
	install -m 644 $(built)/libpmcprof.a "$(lib)"
	install -m 755 $(built)/libpmcprof_capi.so "$(lib)/$(soname).$(version)"
	ln -sf $(soname).$(version) "$(lib)/$(soname)"
	ln -sf $(soname) "$(lib)/libpmcprof.so"
	$(fill) pmcprof.pc.in | install -m 644 /dev/stdin "$(lib)/pkgconfig/pmcprof.pc"
	$(fill) cmake/pmcprofConfig.cmake.in | install -m 644 /dev/stdin "$(lib)/cmake/pmcprof/pmcprofConfig.cmake"
	$(fill) cmake/pmcprofConfigVersion.cmake.in | install -m 644 /dev/stdin "$(lib)/cmake/pmcprof/pmcprofConfigVersion.cmake"

header:
	WRITE_HEADER=1 $(CARGO) test --locked --test header
