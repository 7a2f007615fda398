# Builds build/smolderd and build/smolder. Installs nothing; see packaging/*.mk and tests/*.mk for the rest.

VERSION := 0.1.0
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
CLANG ?= clang
# Ubuntu's bpftool on PATH is a wrapper that fails unless the running kernel's tools are installed.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool) \
	$(shell PATH="$$PATH:/usr/sbin" command -v bpftool) bpftool)
PKG_CONFIG ?= pkg-config

DAEMON_PACKAGES := glib-2.0 jansson libbpf libelf libdw libsystemd sqlite3 libzstd zlib liblzma
CLIENT_PACKAGES := glib-2.0 jansson zlib ncursesw libmicrohttpd libcurl sqlite3
DAEMON_LIBS = $(shell $(PKG_CONFIG) --libs $(DAEMON_PACKAGES)) -liberty -lm
CLIENT_LIBS = $(shell $(PKG_CONFIG) --libs $(CLIENT_PACKAGES)) -lm

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
PACKAGE_FLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags 'libbpf >= 1.1' $(DAEMON_PACKAGES) \
	$(CLIENT_PACKAGES)))$(if $(filter 0,$(.SHELLSTATUS)),,$(error A library is missing or too old. \
	On Debian 12, Ubuntu 24.04 or later: sudo make packages-build))
# Expands once, and only when a compiler runs: the packages may be installed by an earlier step of the same make.
SOURCE_FLAGS = $(eval SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DXXH_INLINE_ALL -DSMOLDER_VERSION='"$(VERSION)"' \
	-I. -isystem $(BUILD)/generated $(PACKAGE_FLAGS) $(WARNINGS))$(SOURCE_FLAGS)
COMPILE = $(CC) $(SOURCE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $^

objects_of = $(patsubst %.c,$(BUILD)/objects/%.o,$(filter-out $(1)/main.c,$(wildcard $(1)/*.c $(1)/*/*.c)))
DAEMON_OBJECTS := $(call objects_of,daemon)
FORWARD_OBJECT := $(BUILD)/objects/client/forward.o
CLIENT_OBJECTS := $(filter-out $(FORWARD_OBJECT),$(call objects_of,client))

# Prints a short line in place of the command; `make V=1` prints the command.
show = $(if $(V),,@printf '  %-6s %s\n' $(1) $@;) mkdir -p $(@D);

# Under sudo, the invoking user makes what is in build/, so that a later plain make can replace it.
ifeq ($(shell id -u):$(SUDO_UID),0:$(shell stat -c %u .))
$(BUILD)/%: private SHELL := setpriv --reuid=$(SUDO_UID) --regid=$(SUDO_GID) --clear-groups /bin/sh
endif
export PYTHONDONTWRITEBYTECODE := 1

.PHONY: all clean
.DELETE_ON_ERROR:

all: $(BUILD)/smolderd $(BUILD)/smolder

include $(wildcard bpf/*.mk client/*.mk packaging/*.mk tests/*.mk)

$(BUILD)/smolderd: $(BUILD)/objects/daemon/main.o $(BUILD)/daemon.a
	$(call show,LINK) $(LINK) $(DAEMON_LIBS)

# forward.o stands in for the network commands, so the linker leaves them and their libraries out of smolder.
$(BUILD)/smolder: $(BUILD)/objects/client/main.o $(FORWARD_OBJECT) $(BUILD)/client.a | $(BUILD)/smolder-network
	$(call show,LINK) $(LINK) $(CLIENT_LIBS)

$(BUILD)/smolder-network: $(BUILD)/objects/client/main.o $(BUILD)/client.a
	$(call show,LINK) $(LINK) $(CLIENT_LIBS)

$(BUILD)/daemon.a: $(DAEMON_OBJECTS)
$(BUILD)/client.a: $(CLIENT_OBJECTS)
$(BUILD)/daemon.a $(BUILD)/client.a:
	$(call show,AR) rm -f $@; $(AR) rcsT $@ $^

$(BUILD)/objects/%.o: %.c
	$(call show,CC) $(COMPILE)

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/objects/*/*.d $(BUILD)/objects/*/*/*.d)
