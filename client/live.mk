# calls.c embeds the hook.
$(BUILD)/objects/client/live/calls.o: client/live/sitecustomize.py
