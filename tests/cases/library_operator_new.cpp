// A linked library replaces only the plain operator new and delete.
// plugin: -DPLUGIN tagging.so
// flags: -DFROM_LIBRARY ./tagging.so
// expect: site_forms allocations=5 live_count=1
#include "own_operator_new.cpp"
