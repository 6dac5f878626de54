# What tests/test_emulator.py needs: the emulator, a plugin of faulty kernels for each wave size, and the build for AMD.

TEST_PARTS += $(PARTS_emu32) $(PARTS_emu64) $(PARTS_hip)

ifneq ($(HAS_BOOST_CONTEXT),)
ROW_SUM_PLUGINS := $(EMULATOR_KINDS:%=$(BUILD)/tests/row_sum-%.so)
TEST_PARTS += $(ROW_SUM_PLUGINS)
$(ROW_SUM_PLUGINS): $(BUILD)/tests/row_sum-%.so: $(BUILD)/objects/tests/emulator/row_sum.%.o $(SCHEDULER)
	$(link_emulated_plugin)
endif
