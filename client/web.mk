# Joins the browser code of client/web into the assets that client/flame/page.c embeds. Modules become one
# script by losing their import lines and export keywords, so list each after those that it imports.

ASSETS := $(BUILD)/generated/web
VIEWER_MODULES := dom view format tree graph canvas details keys viewer
EXPLORER_MODULES := $(VIEWER_MODULES) api picker timeline source explorer

$(ASSETS)/viewer_script: $(patsubst %,client/web/%.js,$(VIEWER_MODULES) standalone)
$(ASSETS)/explorer_script: $(patsubst %,client/web/%.js,$(EXPLORER_MODULES))
$(ASSETS)/viewer_script $(ASSETS)/explorer_script:
	$(call show,JOIN) (echo '"use strict";'; sed -E 's/^ +//; /^(import |\/\/|\/\*\*$$|\*|$$)/d; s/^export //' $^) >$@

$(ASSETS)/viewer_style: client/web/viewer.css
$(ASSETS)/explorer_style: client/web/viewer.css client/web/explorer.css
$(ASSETS)/viewer_style $(ASSETS)/explorer_style:
	$(call show,JOIN) sed -E 's/^ +//' $^ >$@

ASSET_FILES := $(addprefix $(ASSETS)/,viewer_script viewer_style explorer_script explorer_style)
$(BUILD)/objects/client/flame/page.o: $(ASSET_FILES)
$(BUILD)/objects/client/flame/page.o: override CPPFLAGS += -Wa,-I$(ASSETS)
