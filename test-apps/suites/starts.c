/* usage: starts HOW PROGRAM [NAME=VALUE]...
   Starts PROGRAM through the call HOW, with just those variables and the arguments 1 to 7. */
#include "hostile/hip_api.h"
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ARGUMENTS "child", "1", "2", "3", "4", "5", "6", "7", NULL
#define IS(name) (strcmp(how, name) == 0)

static int status_of(pid_t pid) {
  int status;
  REQUIRE(waitpid(pid, &status, 0) == pid);
  return WEXITSTATUS(status);
}

static int after_vfork(const char *program, char **arguments, char **asked) {
  pid_t pid = vfork();
  if (pid == 0) {
    execve(program, arguments, asked);
    _exit(98);
  }
  return status_of(pid);
}

int main(int argc, char **argv) {
  REQUIRE(argc >= 3);
  char *how = argv[1], *program = argv[2], **asked = argv + 3, *arguments[] = {ARGUMENTS}, *line;
  REQUIRE(asprintf(&line, "'%s' 1 2 3 4 5 6 '7'", program) > 0);
  pid_t pid;

  if (IS("execve")) execve(program, arguments, asked);
  if (IS("execvpe")) execvpe(program, arguments, asked);
  if (IS("execle")) execle(program, ARGUMENTS, asked);
  if (IS("fexecve")) fexecve(open(program, O_RDONLY), arguments, asked);
  if (IS("execveat")) execveat(AT_FDCWD, program, arguments, asked, 0);
  if (IS("syscall")) syscall(SYS_execve, program, arguments, asked);
  if (IS("vfork")) return after_vfork(program, arguments, asked);
  if (IS("posix_spawn") && posix_spawn(&pid, program, NULL, NULL, arguments, asked) == 0) return status_of(pid);
  if (IS("posix_spawnp") && posix_spawnp(&pid, program, NULL, NULL, arguments, asked) == 0) return status_of(pid);

  environ = asked;
  if (IS("execv")) execv(program, arguments);
  if (IS("execvp")) execvp(program, arguments);
  if (IS("execl")) execl(program, ARGUMENTS);
  if (IS("execlp")) execlp(program, ARGUMENTS);
  if (IS("system")) return WEXITSTATUS(system(line));
  if (IS("popen")) return WEXITSTATUS(pclose(popen(line, "w")));
  printf("%s: %m\n", how);
  return 97;
}
