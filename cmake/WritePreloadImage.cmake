# cmake -DINPUT=LIBRARY -DOUTPUT=SOURCE -P this
file(READ ${INPUT} hex HEX)
file(SHA256 ${INPUT} digest)
string(SUBSTRING ${digest} 0 16 digest)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(WRITE ${OUTPUT} "#include \"child/preload_file.h\"
namespace cordon {
constexpr unsigned char kBytes[]{${bytes}};
PreloadImage preload_image() { return {{reinterpret_cast<const char*>(kBytes), sizeof kBytes}, \"${digest}\"}; }
}
")
