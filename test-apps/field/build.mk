APPS += $(basename $(wildcard field/*.cpp field/*.hip))
