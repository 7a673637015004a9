/* The subcommands, each in the file of its name. See struct cli_command. */
#pragma once
int cmd_check(int argc, char **argv);
int cmd_status(int argc, char **argv);
int cmd_route(int argc, char **argv);
int cmd_export(int argc, char **argv);
