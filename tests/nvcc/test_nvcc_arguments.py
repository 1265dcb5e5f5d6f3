import pytest

from cucatch.integrations.nvcc.arguments import read_command_line


def read(line, **environment):
    return read_command_line(line.split(), environment)


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("-dlto a.cu", "-dlto"),
        ("a.cu --dlink-time-opt", "--dlink-time-opt"),
        ("-gencode arch=compute_90,code=lto_90", "-gencode arch=compute_90,code=lto_90"),
        ("--generate-code=code=[sm_90,lto_90]", "--generate-code code=[sm_90,lto_90]"),
        ("-arch=lto_90", "-arch lto_90"),
        ("-Xcompiler -flto -Xlinker -lto -o -dlto lto_90.cu", None),
    ],
)
def test_link_time_optimisation_is_recognised(line, option):
    assert read(line).link_time_option() == option


def test_nested_response_files_and_the_environment_are_read(tmp_path):
    inner, outer = tmp_path / "in ner.rsp", tmp_path / "outer.rsp"
    inner.write_text("-G\r\n")
    outer.write_text(f'-DNAME="a -ptx b"\n--options-file "{inner}" -optf {outer}')
    asked = read(f"-optf=missing,{outer}", NVCC_PREPEND_FLAGS="-w", NVCC_APPEND_FLAGS="-O2 -dc")
    assert asked.has("-G") and asked.has("-w") and asked.has("-dc")
    assert not asked.has("-ptx")


def test_a_response_file_ends_at_a_nul(tmp_path):
    (tmp_path / "flags").write_bytes(b"-dlto\0")
    assert read(f"-optf {tmp_path / 'flags'}").link_time_option() == "-dlto"


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("-gencode arch=compute_90,code=sm_90 -G -Xcompiler -fPIC", True),
        ("-g", False),
        ("-Xcompiler -O2,-g0", False),
        ("-Xcompiler=-ggdb3", False),
        ("-ccbin /opt/bin/nvc++", False),
    ],
)
def test_host_line_info_never_overrides_the_user(line, wanted):
    assert read(line).wants_host_line_info() == wanted
