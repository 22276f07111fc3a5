"""Guests without an operating system: x86 firmware of 64 KiB that does one thing."""

_ENTRY = 0xFF00  # The reset vector at 0xFFF0 jumps here.


def _rom(*code):
    return bytes(_ENTRY) + bytes.fromhex(" ".join(code)).ljust(0xF0, b"\0") + bytes.fromhex("e90dff").ljust(16, b"\0")


def busy(percent):
    """Keeps its CPU busy for that share of the time, in steps of 5%."""
    if not percent:
        return _rom("fa f4 ebfd")  # cli; hlt, for ever
    return _rom(
        "eb16",  # jump over the timer's handler, which counts from 0 to 19 at [0x500]:
        "fe060005 803e000514 7205 c606000500",  # inc; cmp 20; jb; mov 0
        "b020 e620 cf 90",  # end the interrupt; iret
        "31c0 8ed8 8ed0 bc0070",  # ds = ss = 0; sp = 0x7000
        "c706200002ff c706220000f0",  # interrupt 8 goes to f000:ff02
        "6766c705 f000e0fe ff010000 6766c705 5003e0fe 00070000",  # the local APIC on, and listening to the PIC
        "b011e620 b008e621 b004e621 b001e621 b0fee621",  # the PIC, with only the timer
        "b034e643 b09ce640 b02ee640 fb",  # the timer at 100 Hz; sti
        f"803e0005{percent // 5:02x} 72f9 f4 ebf6",  # spin while the count is low, and halt otherwise
    )


def dirtying():
    """Enters protected mode, and writes to each page of 64 MiB for ever."""
    return _rom(
        "fa 2e660f01164cff 0f20c0 0c01 0f22c0 66ea18ff0f000800",  # cli; lgdt; set PE; far jump
        "b810000000 8ed8",  # a flat data segment
        "b800002000 ff00 0500100000 3d00002004 72f2 ebeb",  # increment a word in each page, from 2 MiB on
        "0000000000000000 ffff0000009bcf00 ffff00000093cf00 170034ff0f00",  # the GDT, and its descriptor
    )
