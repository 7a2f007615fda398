# calls.c embeds the hook, and the compiler does not list that among its dependencies.
$(BUILD)/objects/client/live/calls.o: client/live/sitecustomize.py
