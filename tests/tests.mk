# The unit test programs: each tests/unit/test_*.c links against both halves of Smolder.

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))

.PHONY: unit-tests
unit-tests: $(UNIT_TESTS)

$(BUILD)/unit/%: $(BUILD)/objects/tests/unit/%.o $(BUILD)/daemon.a $(BUILD)/client.a
	$(call show,LINK) $(LINK) $(DAEMON_LIBS) $(CLIENT_LIBS)
