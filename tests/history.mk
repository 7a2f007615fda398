# The history generator, for the end-to-end tests and the benchmarks.

unit-tests: $(BUILD)/generate-history

$(BUILD)/generate-history: $(BUILD)/objects/tests/history/generate.o $(BUILD)/daemon.a $(BUILD)/client.a
	$(call show,LINK) $(LINK) $(DAEMON_LIBS) $(CLIENT_LIBS)
