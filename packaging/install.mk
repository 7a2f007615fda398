# `make install`, `make uninstall` and `make deb`.

BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
SYSCONFDIR ?= /etc
UNITDIR ?= $(PREFIX)/lib/systemd/system

UNITS := $(wildcard packaging/*/*.service packaging/*/*.socket)
# smolder looks for its second program there, from where it is itself.
LIBEXEC := $(DESTDIR)$(abspath $(BINDIR)/../libexec/smolder)
CONFIG := $(DESTDIR)$(SYSCONFDIR)/smolder/smolderd.conf
SYSUSERS := $(DESTDIR)$(PREFIX)/lib/sysusers.d/smolder.conf
BASH_COMPLETIONS := $(DESTDIR)$(DATADIR)/bash-completion/completions
ZSH_COMPLETIONS ?= $(DATADIR)/zsh/site-functions
MANAGES_UNITS := [ -z "$(DESTDIR)" ] && [ -d /run/systemd/system ] && [ "$$(id -u)" = 0 ]

.PHONY: install uninstall deb

# Without DESTDIR this is a real host, which gets the missing packages and the service's user too.
install: $(if $(DESTDIR),,packages-install)
	+@$(BUILD_NOW) all $(BUILD)/man
	install -D -t $(DESTDIR)$(BINDIR) $(BUILD)/smolder $(BUILD)/smolderd
	install -D -t $(LIBEXEC) $(BUILD)/smolder-network
	install -D -m 644 -t $(DESTDIR)$(UNITDIR) $(UNITS)
	sed -i 's|/usr/bin/smolder|$(BINDIR)/smolder|; s|/etc/smolder|$(SYSCONFDIR)/smolder|' \
		$(addprefix $(DESTDIR)$(UNITDIR)/,$(notdir $(UNITS)))
	install -D -m 644 packaging/systemd/sysusers.conf $(SYSUSERS)
	test -e $(CONFIG) || install -D -m 644 packaging/smolderd.conf $(CONFIG)
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/man/man1 $(BUILD)/man/man1/*
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/man/man8 $(BUILD)/man/man8/*
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/doc/smolder $(wildcard README.md docs/*.md)
	install -D -m 644 -t $(DESTDIR)$(DATADIR)/doc/smolder/examples packaging/fleet/*
	install -D -m 644 packaging/completion/smolder.bash $(BASH_COMPLETIONS)/smolder
	ln -sf smolder $(BASH_COMPLETIONS)/smolderd
	install -D -m 644 packaging/completion/smolder.zsh $(DESTDIR)$(ZSH_COMPLETIONS)/_smolder
	@if $(MANAGES_UNITS); then \
		systemd-sysusers $(SYSUSERS) && systemctl daemon-reload && \
		systemctl try-restart $(notdir $(filter %.service,$(UNITS))) && \
		echo "To profile from now on: sudo systemctl enable --now smolder"; fi

# Leaves the settings and the history.
uninstall:
	@if $(MANAGES_UNITS) && [ -e $(UNITDIR)/smolder.service ]; then systemctl disable --now $(notdir $(UNITS)); fi
	rm -rf $(addprefix $(DESTDIR)$(BINDIR)/,smolder smolderd) $(LIBEXEC) $(SYSUSERS) $(DESTDIR)$(DATADIR)/doc/smolder \
		$(addprefix $(DESTDIR)$(UNITDIR)/,$(notdir $(UNITS))) $(DESTDIR)$(DATADIR)/man/man[18]/smolder* \
		$(addprefix $(BASH_COMPLETIONS)/,smolder smolderd) $(DESTDIR)$(ZSH_COMPLETIONS)/_smolder

$(BUILD)/man: $(BUILD)/smolder $(BUILD)/smolderd $(wildcard packaging/man/*)
	$(call show,MAN) rm -rf $@ $@.new && packaging/man/generate $(BUILD) $@.new && mv $@.new $@

deb: packages-install+deb $(BUILD)/deb

# Debian's tools want debian/ at the top of the tree, so they get a copy. Its objects stay for the next time.
.PHONY: $(BUILD)/deb
$(BUILD)/deb: | packages-install+deb
	rm -rf $@/source $@/smolder* && mkdir -p $@/source
	cp -a $(wildcard Makefile *.md bpf client daemon docs include packaging) packaging/debian $@/source
	printf 'smolder (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md.\n\n -- %s  %s\n' $(VERSION) \
		"$$(sed -n 's/^Maintainer: //p' packaging/debian/control)" "$$(date -R)" >$@/source/debian/changelog
	sed -i "s/@PACKAGES@/$$(packaging/install-packages --list build install | paste -sd ,)/" $@/source/debian/control
	cd $@/source && MAKEFLAGS= dpkg-buildpackage --build=binary --no-sign --no-pre-clean
	cp $@/smolder_*.deb $(BUILD)/
