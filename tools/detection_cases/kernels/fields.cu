// From one field of a struct into another. PTX does not say where fields end.
#include "common.cuh"

struct Account {
  int history[8];
  int balance;
  int notes[23];
};

KERNEL field_global(int* out, Account* account, int write, int i) {
  if (write) account->history[i] = 99;  // bug: field_global_write field_global_far_write
  else out[0] = account->history[i];  // bug: field_global_read field_global_far_read
}

KERNEL field_local(int* out, int write, int i) {
  Account account;
  fill((int*)&account, 32, 1);
  if (write) account.history[i] = 99;  // bug: field_local_write
  else out[0] = account.history[i];  // bug: field_local_read
  out[1] = total((int*)&account, 32);
}

KERNEL field_shared(int* out, int write, int i) {
  __shared__ Account account;
  fill((int*)&account, 32, 1);
  if (write) account.history[i] = 99;  // bug: field_shared_write
  else out[0] = account.history[i];  // bug: field_shared_read
  out[1] = total((int*)&account, 32);
}
