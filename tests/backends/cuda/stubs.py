"""Shared libraries that stand in for NVIDIA's, for tests of how those are found and asked."""

import subprocess


def write_library(path, code=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    build = ["g++", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-x", "c++", "-", "-o", path]
    subprocess.run(build, input=f'extern "C" {{ {code} }}', text=True, check=True)


def write_driver(folder, version, capabilities):
    """A driver for CUDA `version`, as in 13000, with a GPU of each compute capability, as in 75."""
    code = f"""
    static const int capabilities[] = {{{", ".join(map(str, capabilities))}}};
    int cuInit(unsigned) {{ return 0; }}
    int cuDriverGetVersion(int* version) {{ *version = {version}; return 0; }}
    int cuDeviceGetCount(int* count) {{ *count = {len(capabilities)}; return 0; }}
    int cuDeviceGet(int* device, int index) {{ *device = index; return 0; }}
    int cuDeviceGetAttribute(int* value, int attribute, int device) {{
      *value = attribute == 75 ? capabilities[device] / 10 : attribute == 76 ? capabilities[device] % 10 : 0;
      return 0;
    }}"""
    write_library(folder / "libcuda.so.1", code)
