# `sudo make demo`: profiles a sample program, prints its hottest functions and writes its flame graph.

.PHONY: demo
demo: packages-build
	+@$(BUILD_NOW) all
	@echo "Profiling tests/workloads/earthquakes.py, a report that parses dates in its inner loop:"
	@$(BUILD)/smolder run --frequency 499 -o demo.html -o demo.pb.gz -- $(PYTHON) tests/workloads/earthquakes.py
	@echo
	@echo "Open demo.html in a browser. Then find the line at fault, and measure the fix:"
	@echo "  $(BUILD)/smolder lines demo.pb.gz --function group_by_month"
	@echo "  sudo $(BUILD)/smolder run --frequency 499 -o demo-fixed.pb.gz -- python3 tests/workloads/earthquakes.py --fixed"
	@echo "  $(BUILD)/smolder diff demo.pb.gz demo-fixed.pb.gz"
