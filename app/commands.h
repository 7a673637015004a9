/* The subcommands, each in the file of its name. See struct cli_command. */
#pragma once
int cmd_check(int argc, char **argv);
