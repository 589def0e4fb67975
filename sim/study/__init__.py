"""The flagship: do representations still differ in bias once their complexity is matched?"""
