// known_figures.c, with the forms of `new` and `delete`.
#include <new>

#define GET(size) static_cast<void *>(new char[size])
#define PUT(block) delete[] static_cast<char *>(static_cast<void *>(block))
#define GET_ALIGNED(size) operator new(size, std::align_val_t(256))
#define PUT_ALIGNED(block) operator delete(block, 768, std::align_val_t(256))

#include "known_figures.c"
